"""What happens to cells between decoding and featurizing."""
