"""Starts and stops daemons. Nothing else imports their servers."""
