"""The loop over splits, and tuning."""
