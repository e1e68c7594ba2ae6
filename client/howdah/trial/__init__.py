"""`howdah try`: runs a job on a sample of its input, checks it, and forecasts the whole job."""
