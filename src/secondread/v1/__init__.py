"""Generated stubs of the contracts in `protos/`. Rebuild them with `make protos`."""
