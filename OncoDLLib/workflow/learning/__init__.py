"""From a site's patients to a tested model in the panels."""
