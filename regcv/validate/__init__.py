"""Cross-validation itself. Start reading at `driver`."""
