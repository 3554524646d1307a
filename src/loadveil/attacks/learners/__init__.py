"""The models behind the trained attacks: linear regression, boosted trees and forests."""
