// Crops, resizes, mirrors and normalizes a batch of decoded pictures of any sizes.

struct Axis {  // output pixel i shows the picture at start + (i + 0.5) * step
    float start, step;
    int low, high;  // the pixels that may be read; beyond them the edge repeats
};

struct Picture {  // matches PICTURE in gpu_decoder.py
    long long offset;  // of its BGR or grey pixels
    int width, mirror;
    Axis y, x;
    double mean[3], gain[3], bias[3];  // for red, green and blue
};

struct Taps {
    int first, second;
    float weight;  // of the second
};

__device__ Taps taps(Axis axis, int i) {
    float place = axis.start + (i + 0.5f) * axis.step - 0.5f;
    place = fminf(fmaxf(place, axis.low), axis.high);
    int first = (int)place;
    return {first, min(first + 1, axis.high), place - first};
}

// A row of blocks for each picture, and a thread for each output pixel.
template <typename T, int CHANNELS>
__global__ void crop_resize_normalize(const unsigned char* pixels, const Picture* pictures, T* out,
                                      int height, int width) {
    int pixel = blockIdx.y * blockDim.x + threadIdx.x;
    if (pixel >= height * width) return;
    const Picture& picture = pictures[blockIdx.x];
    int column = pixel % width;
    Taps y = taps(picture.y, pixel / width);
    Taps x = taps(picture.x, picture.mirror ? width - 1 - column : column);
    for (int c = 0; c < CHANNELS; c++) {
        const unsigned char* plane = pixels + picture.offset + (CHANNELS - 1 - c);
        auto along_row = [&](int row) {
            const unsigned char* line = plane + (long long)row * picture.width * CHANNELS;
            float left = line[x.first * CHANNELS], right = line[x.second * CHANNELS];
            return left + (right - left) * x.weight;
        };
        float above = along_row(y.first), below = along_row(y.second);
        T level = floorf(above + (below - above) * y.weight + 0.5f);  // whole, as OpenCV's are
        if (sizeof(T) > 1) level = (level - (T)picture.mean[c]) * (T)picture.gain[c] + (T)picture.bias[c];
        out[((long long)blockIdx.x * CHANNELS + c) * height * width + pixel] = level;
    }
}
