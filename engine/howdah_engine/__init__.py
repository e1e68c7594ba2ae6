"""What runs inside one attempt. Daemons import its light modules, so this file imports none."""
