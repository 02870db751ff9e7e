"""What it takes to run the endpoints as a service: settings, workers, limits, logs and metrics."""
