"""How close the correctors come to the clean reward, and what their rewards lead to."""
