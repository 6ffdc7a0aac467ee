"""Upgrades what earlier versions stored. No other package knows that there were any."""
