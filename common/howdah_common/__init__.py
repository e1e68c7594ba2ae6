"""What all daemons share: errors, settings, RPC, serving, storage and the file-system interface."""

VERSION = "0.1.0"
