"""The static web site. `build` and `front_page` are the entry points that write it."""
