"""Is the new version safe to ship?"""
