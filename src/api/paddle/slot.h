// One of a predictor's inputs or outputs, which all the handles to it share.
#pragma once

#include <pd_tensor.h>

#include <stretto/stretto.hpp>

namespace stretto::paddle_c {

using Lod = std::vector<std::vector<size_t>>;

/// Paddle's C interface has no booleans, so they pass as bytes.
PD_DataType to_paddle(DType dtype);
/// With -1 for a free size. Empty also where the rank is unknown.
Shape declared_shape(const Port& port);

class Slot {
 public:
  /// A handle may outlive its predictor, and must not keep the model alive then.
  Slot(Port port, bool is_input, std::weak_ptr<const Engine> engine)
      : port_(std::move(port)), is_input_(is_input), engine_(std::move(engine)), dtype_(port_.dtype) {}

  const std::string& name() const { return port_.name; }
  DType dtype() const { return dtype_; }
  Shape shape() const { return shape_ ? *shape_ : declared_shape(port_); }

  void reshape(Shape shape);
  /// Memory for elements of this type, in the present shape.
  Tensor writable(DType dtype, bool on_device);
  /// The elements, which must be of this type.
  Tensor readable(DType dtype) const;

  /// For a run, and from one. An output is empty until a run has succeeded.
  Tensor argument() const;
  void store(const Tensor& result);
  void clear();

  Lod lod;

 private:
  size_t bytes_for(DType dtype) const;
  Tensor view(DType dtype) const;

  Port port_;
  bool is_input_;
  std::weak_ptr<const Engine> engine_;
  DType dtype_;
  std::optional<Shape> shape_;
  /// It may be larger than the elements. As in Paddle it is reused, so that callers can keep pointers into it.
  Tensor memory_;
};

}  // namespace stretto::paddle_c

struct PD_Tensor {  // NOLINT(readability-identifier-naming): pd_common.h names it.
  std::shared_ptr<stretto::paddle_c::Slot> slot;
};
