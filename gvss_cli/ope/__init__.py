"""What would another routing policy earn?"""
