"""How each result reads: its sentence, tables and next step. Those that CI watches also have signals."""
