"""The demos, on a throwaway broker."""
