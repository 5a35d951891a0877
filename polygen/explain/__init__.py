"""`polygen explain`: what is done to each region, what is not, and why."""
