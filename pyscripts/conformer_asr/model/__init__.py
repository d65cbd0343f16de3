"""The network: modules only, with no files and no option parsing."""
