"""Which path, and which stage, earned the reward?"""
