"""Is one provider worth trying after another failed?"""
