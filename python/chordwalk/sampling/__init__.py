"""From a space to draws: warm-up, stopping, and saved runs."""
