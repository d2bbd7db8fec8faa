"""Tests of an attribution that delete what it ranks first."""
