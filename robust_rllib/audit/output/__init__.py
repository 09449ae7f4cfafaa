"""What an audit prints and writes."""
