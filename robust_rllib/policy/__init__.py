"""A trained policy as plain arrays: acting, evaluating and exporting. Needs neither Ray nor torch."""
