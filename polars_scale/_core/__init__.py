"""What every transform stands on: dtype rules, exact positions and guards."""
