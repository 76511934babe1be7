"""Runs the product's own policy on recorded attempts, in virtual time, on a model of a GPU."""
