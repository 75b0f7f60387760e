"""One module for each protocol. A protocol decides what is sent; its models are in `streams`."""
