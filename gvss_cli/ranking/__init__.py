"""Which of several models is best, and which is the cheapest that is as good."""
