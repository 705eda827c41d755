"""Can these logs be trusted?"""
