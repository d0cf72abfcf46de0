"""Monitors watch a model for the alarms that someone is paged on. Nothing here changes a prediction."""
