"""The plain style: sentences that are put together from claims which the frames support."""
