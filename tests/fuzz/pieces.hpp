#pragma once

#include <string>

#include "e2b/wire/source.hpp"

// `data`, at most `size` bytes at a time. Each piece has its own storage, which the next call
// frees, so that a sanitizer sees any use of an old one.
inline sandlock::e2b::Source in_pieces(std::string_view data, size_t size) {
  return [data, size, piece = std::string()]() mutable {
    std::string(data.substr(0, size)).swap(piece);
    data.remove_prefix(piece.size());
    return std::string_view(piece);
  };
}
