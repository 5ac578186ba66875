"""Problems: finding and loading them, and making their inputs and weights."""
