"""The records that answer a question: one population, evaluator and encoder."""
