"""Object stores and other URLs as file systems, and the resolver that finds each path's."""
