"""Filterbank features and CMVN, shared by training and deployment."""
