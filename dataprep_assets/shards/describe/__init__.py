"""Describes a build for people: its data card, its summary and the trainers' flags."""
