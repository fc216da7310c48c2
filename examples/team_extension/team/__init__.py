"""Another team's parts for Earmark."""
