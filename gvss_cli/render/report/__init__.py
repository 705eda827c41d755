"""The HTML report: sections and chart geometry here, and all markup in templates/."""
