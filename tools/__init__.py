"""Scripts that build tfops and check its installation."""
