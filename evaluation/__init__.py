"""Protocols, metrics, result files and studies."""
