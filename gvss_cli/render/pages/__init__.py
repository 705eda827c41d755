"""How each result reads: its sentence, tables and next step."""
