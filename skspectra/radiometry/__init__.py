"""From raw counts to radiance to brightness temperature."""
