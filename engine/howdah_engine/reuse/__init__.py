"""An attempt is a function of declared inputs, and kept work is its memo."""
