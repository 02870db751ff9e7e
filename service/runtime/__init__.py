"""What a running server needs: settings, the work pool, metrics and logs."""
