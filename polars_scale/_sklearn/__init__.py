"""What `Transformer` needs: tables of other libraries, and what it reads from a fit."""
