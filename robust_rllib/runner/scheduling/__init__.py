"""Running trials on Tune's actors."""
