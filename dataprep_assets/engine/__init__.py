"""Plans, schedules, caches and publishes the work of any kind of asset."""
