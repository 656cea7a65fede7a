"""The words that all layers share: errors, types, results, settings and input checks."""
