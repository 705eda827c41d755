"""Which routing records answer a question, and what each one's score is."""
