"""The graph of assets, what in it is out of date, and bringing it up to date."""
